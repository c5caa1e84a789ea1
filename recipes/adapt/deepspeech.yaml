extends: adapt/pretrained
description: What `speech-da adapt` starts from for a model made by `speech-da train`.
augment:
  speeds: [0.9, 1.0, 1.1]
  frequency_mask_bins: 20
  time_masks: 2
  time_mask_fraction: 0.08
adapt:
  top_layers: 1
  minutes: 120
  max_passes: 10
  batch_seconds: 24
  source_ratio: 0.5
optimizer:
  learning_rate: 5e-4
  objective_rate_factor: 1
