version: 1
env:
  activeConnection: spark
