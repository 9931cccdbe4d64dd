load_from:
  - python_module:
      module_name: cassim.assets.definitions
      location_name: cassim
  - python_module:
      module_name: cassim.assets.study_definitions
      location_name: cassim_benchmark
