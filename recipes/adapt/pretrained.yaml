description: What `speech-da adapt` does to wav2vec2 and its relatives.
data:
  batch_size: 64 # an upper limit: adapt.batch_seconds sets the size
  max_seconds: 30
  cache_megabytes: 64
adapt:
  weights: all
  blend: 0.5 # the second half of the change adds little gain, and nearly all of the harm to other speech
  validations: 3 # one for each round
augment:
  speeds: 1
  frequency_masks: 2
  frequency_mask_bins: 64 # of the front end's features
  time_masks: 4
  time_mask_fraction: 0.04
objectives: # --method turns off those that it does not name
  self_training:
    weight: 1
    max_disagreement: 0.2 # past this, the language model has mostly made the words up
  adversarial:
    weight: 0.1
    conditional: true
    skip_blanks: true
  reconstruction:
    weight: 0.1
optimizer:
  learning_rate: 5e-5
  objective_rate_factor: 100 # DAuto's heads start from nothing, and until they have learned, their gradient is noise
  weight_decay: 0
selection:
  rule: label-free # or target-dev, where there are transcripts to judge by
  metric: wer
