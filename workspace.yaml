load_from:
  - python_module:
      module_name: cassim.assets.definitions
      location_name: cassim
