apiVersion: v2
name: shop
version: 1.0.0
description: Hooks, subcharts with CRDs, lookup, made-up secrets and data
dependencies:
  - {name: widgets, version: 1.0.0}
  - {name: gadgets, version: 1.0.0, condition: gadgets.enabled}
