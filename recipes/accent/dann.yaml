extends: accent/no-adapt
description: CTC and an adversarial accent head on untranscribed target audio. Sized for a CPU.
objectives:
  adversarial:
    weight: 3
    conditional: true
    skip_blanks: true
