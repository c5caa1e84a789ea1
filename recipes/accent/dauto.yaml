extends: accent/dann
description: CTC, the adversarial head and reconstruction of every frame. Sized for a CPU.
objectives:
  reconstruction:
    weight: 0.1
