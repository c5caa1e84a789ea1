# The adapters learn in standard deviations of their prior, which also does weight decay's job, and blending's.
description: What `speech-da adapt` adds for --method hierarchical and its baselines.
adapt:
  weights: all # `adapt.weights` has no say, since only the pooled adapters learn
  adapter_rank: 8
  blend: 1
pooling:
  variances: [0.0015, 0.0005]
optimizer:
  learning_rate: 0.05
  objective_rate_factor: 0.1
  weight_decay: 0
trainer:
  clip_norm: 0
