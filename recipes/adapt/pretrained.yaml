# `adapt` lays others of this folder over it, and sets the steps from adapt.minutes.
description: What `speech-da adapt` starts from for a Hugging Face model.
data:
  batch_size: 64
  max_seconds: 30
  cache_megabytes: 64
augment:
  speeds: 1 # so that student and teacher share the front end's output
  frequency_masks: 2
  frequency_mask_bins: 64
  time_masks: 4
  time_mask_fraction: 0.04
objectives:
  adversarial:
    conditional: true
    skip_blanks: true
  self_training:
    weight: 1
    max_disagreement: 0.2 # past this, the language model has mostly made the words up
optimizer:
  learning_rate: 5e-5
  objective_rate_factor: 100 # DAuto's heads start from nothing, and until they have learned, their gradient is noise
  weight_decay: 0
selection:
  rule: label-free
  metric: wer
