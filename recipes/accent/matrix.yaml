extends: accent/dauto
description: For `compare`. The paper's table 5, from every accent to every accent. Sized for a CPU.
data:
  source: all
  target: all
  untranscribed_speakers: 0.5
  target_batch_size: 8
trainer:
  max_steps: 1000
  validate_every_steps: 200
