"""Text in and out of models: generation, embeddings, and the files that they need."""
