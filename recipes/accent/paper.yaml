# The paper gives the sizes and the form of the loss. It gives no optimiser, lambda or mu for speech,
# so those are starting points with which it learns, and no more.
description: The paper's sizes and its plain equation 8. Meant for GPUs.
data:
  source: US
  target: CN
  batch_size: 32
  workers: 4
model:
  conv_channels: 1024
  stride: 2
  hidden_size: 1024
  residual: false
objectives:
  reduction: sum
  reconstruction:
    weight: 1e-4
  adversarial:
    weight: 0.01 # at 0.1, the encoder outruns the discriminator from the first steps
    hidden_size: 0
    ramp: false
optimizer:
  learning_rate: 3e-4
trainer:
  max_steps: 20000
  clip_norm: 400
  validate_every_steps: 500
  checkpoint_every_steps: 500
