version: 1
env:
  activeConnection: local
  currency: EUR
