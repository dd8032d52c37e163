# What making a wheel needs besides build.yml. Each version of Python gets an environment of
# its own, with that version in place of the one here.
name: plait-wheel
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip=26.2
  - pip:
      - nanobind==3.1.0
