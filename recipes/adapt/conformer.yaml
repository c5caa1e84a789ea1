description: What `speech-da adapt` does to Granite, Parakeet, W2V-BERT and LASR.
data:
  batch_size: 64 # an upper limit: adapt.batch_seconds sets the size
  max_seconds: 30
  cache_megabytes: 64
adapt:
  weights: adapters # the frozen model under them forgets next to nothing
  max_passes: 3
  validations: 3 # one for each round
  batch_seconds: 16
augment:
  speeds: 1
  frequency_masks: 5 # a model learns nothing from its own labels unless the task is made harder
  frequency_mask_bins: 20 # of the mel bands
  time_masks: 0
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
  learning_rate: 2e-4
  objective_rate_factor: 25 # DAuto's heads start from nothing, and until they have learned, their gradient is noise
  warmup: 0.05
  weight_decay: 0
selection:
  rule: label-free # or target-dev, where there are transcripts to judge by
  metric: wer
  prefer_latest: true # adapters go on gaining for longer than a few held-out minutes can show
