extends: accent/dauto
description: A small, short DAuto for the synthetic speech of `speech-da demo`.
data:
  target: [CN, IN]
  batch_size: 8
  target_batch_size: 16 # which two accents share
model:
  conv_channels: 96
  hidden_size: 64
  layers: 2
  dropout: 0
augment:
  speeds: 1
objectives:
  adversarial:
    weight: 1
optimizer:
  learning_rate: 0.006
trainer:
  max_steps: 500
  precision: 32 # a model this small gains nothing from less
  validate_every_steps: 500
