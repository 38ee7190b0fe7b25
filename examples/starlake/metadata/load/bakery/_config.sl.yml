version: 1
load:
  name: bakery
  metadata:
    directory: "{{ SL_ROOT }}/incoming/bakery"
