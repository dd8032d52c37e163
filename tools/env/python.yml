# What the Python package needs besides build.yml. `plait generate` and `plait serve` use it.
name: plait
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip=26.2
  # tritonclient, which the tests use, takes no newer ml_dtypes.
  - pip:
      - av==19.0.2
      - huggingface_hub==2.8.0
      - jinja2==3.1.6
      - llguidance==1.9.1
      - ml_dtypes==0.5.4
      - nanobind==3.1.0
      - numpy==2.4.6
      - orjson==3.13.0
      - safetensors==0.8.0
      - tokenizers==0.23.3
