apiVersion: v2
name: operator
version: 1.0.0
description: A CRD, and a controller that is slow to start and has a webhook
