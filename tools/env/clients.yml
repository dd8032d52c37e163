# Other people's packages that the slow tests run on Plait, or take as the oracle. Optimum wants an
# older Transformers than export.yml has. Its Python must be that of python.yml.
name: plait-clients
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch-cpu=2.10.0
  - pip=26.2
  # OpenCV loads these.
  - libgl
  - libglib
  # Without the pins of what these share, pip backtracks for ever.
  - pip:
      - chromadb==1.5.9
      - cohere==5.21.1
      - fastembed==0.10.0
      - huggingface-hub==0.36.2
      - langchain-cohere==0.6.0
      - langchain-openai==1.8.11
      - onnx==1.24.0
      - onnxruntime==1.32.0
      - optimum==2.1.0
      - optimum-onnx==0.1.0
      - pytest==9.2.0
      - rapidocr-onnxruntime==1.4.4
      - sentence-transformers==5.7.0
      - silero-vad==6.3
      - tokenizers==0.22.2
      - transformers==4.57.6
