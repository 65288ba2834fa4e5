"""The wav2vec2 family: wav2vec2, data2vec-audio, HuBERT and WavLM with a CTC head."""
