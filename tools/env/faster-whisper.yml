# The peer of `./plait speech`. Its Python must be that of clients.yml, whose Transformers converts
# the model for it.
name: plait-faster-whisper
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip=26.2
  # faster-whisper cannot open a file with a newer PyAV.
  - pip:
      - av==16.1.0
      - ctranslate2==4.8.5
      - faster-whisper==1.2.1
