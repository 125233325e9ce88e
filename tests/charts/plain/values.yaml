replicas: 1
image: example.test/busybox:1
script: sleep 9999
nodeSelector: {}
claim: ""
password: none
