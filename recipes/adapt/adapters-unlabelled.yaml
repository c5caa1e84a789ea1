description: What `speech-da adapt` adds to adapt/adapters without --labelled.
adapt:
  max_passes: 2
augment:
  frequency_masks: 5 # a model learns nothing from its own labels unless the task is made harder
optimizer:
  learning_rate: 2e-4
  objective_rate_factor: 25
