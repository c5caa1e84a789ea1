description: For `compare`. The paper's table 1, where each of 3, 7, 8 and 9 is told from the other MNIST digits.
task: images
data:
  source: all
  target: all
  batch_size: 64
examples:
  image_size: 28
  tasks: [3, 7, 8, 9]
classifier:
  hidden_sizes: [500, 200, 100]
objectives:
  reconstruction:
    weight: 1
  adversarial:
    weight: 1
optimizer:
  name: adadelta
  learning_rate: 1
  weight_decay: 0
  warmup: 0
  schedule: constant
trainer:
  max_steps: 400
  clip_norm: 0
  validate_every_steps: 20
  checkpoint_every_steps: 1000
selection:
  rule: label-free
compare: # the paper's grid, for compare.search
  lambdas: [1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1, 10, 100]
  mus: [1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1, 10, 100]
