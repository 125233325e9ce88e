apiVersion: v2
name: plain
version: 1.0.0
description: One Deployment that can be made to fail in several ways
