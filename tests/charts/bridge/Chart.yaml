apiVersion: v2
name: bridge
description: A pod network for one node, in the place of flannel
version: 1.0.0
