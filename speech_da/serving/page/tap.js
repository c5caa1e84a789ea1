// Hands the microphone's audio to the page as 16-bit samples, a tenth of a second at a time.
registerProcessor(
  "tap",
  class extends AudioWorkletProcessor {
    samples = [];

    constructor() {
      super();
      this.port.onmessage = () => this.flush(true);
    }

    flush(isLast) {
      this.port.postMessage({ samples: Int16Array.from(this.samples.splice(0)), isLast });
    }

    process([[input]]) {
      for (const sample of input ?? []) this.samples.push(Math.max(-1, Math.min(1, sample)) * 32767);
      if (this.samples.length >= sampleRate / 10) this.flush(false);
      return true;
    }
  },
);
