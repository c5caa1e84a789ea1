description: What `speech-da adapt` adds for Granite, Parakeet, W2V-BERT and LASR.
adapt:
  weights: adapters
  max_passes: 3
  validations: 3
  batch_seconds: 16
augment:
  frequency_masks: 2
  frequency_mask_bins: 20 # of the mel bands
  time_masks: 0
