description: What `speech-da adapt` does to a model made by `speech-da train`.
data:
  batch_size: 64 # an upper limit: adapt.batch_seconds sets the size
  max_seconds: 30
  cache_megabytes: 64
adapt:
  weights: all
  top_layers: 1
  minutes: 120
  max_passes: 10
  batch_seconds: 24
  source_ratio: 0.5
augment:
  speeds: [0.9, 1.0, 1.1]
  frequency_masks: 2
  frequency_mask_bins: 20
  time_masks: 2
  time_mask_fraction: 0.08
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
  learning_rate: 5e-4
  weight_decay: 0
selection:
  rule: label-free # or target-dev, where there are transcripts to judge by
  metric: wer
