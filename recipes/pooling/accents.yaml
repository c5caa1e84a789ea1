description: Adapters for each accent, drawn around a shared one, on a frozen recogniser.
data:
  source: all
  target: all
  batch_size: 12
pooling:
  method: hierarchical
  start: accent/no-adapt
  variances: [0.003, 0.001]
adapt:
  adapter_rank: 8
optimizer:
  learning_rate: 0.05 # in standard deviations of the prior
  weight_decay: 0 # the prior does that job
trainer:
  max_steps: 100
  clip_norm: 0
  validate_every_steps: 50
compare:
  methods: [no-adapt, separate, pooled, augmented, hierarchical]
  minutes: [1, 3, 10]
