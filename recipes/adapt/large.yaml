description: What `speech-da adapt` adds for MMS and wav2vec2-conformer, whose weights are too many to train on a CPU.
adapt:
  weights: adapters
