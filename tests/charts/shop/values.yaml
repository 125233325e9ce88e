greeting: hello
extra: true
migration: "true"
gadgets:
  enabled: false
