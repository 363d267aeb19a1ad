"""Transcribes up to 30 seconds of English speech from a 16-bit WAV file.

occ compile openai/whisper-tiny -o whisper.so
python whisper.py whisper.so speech.wav
"""

import sys
import wave

import numpy as np
from tokenizers import Tokenizer
from transformers import WhisperFeatureExtractor

import occ

RATE = 16000
TASK = ("<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>")


def samples_of(path: str) -> np.ndarray:
    with wave.open(path) as file:
        if file.getsampwidth() != 2:
            sys.exit(f"{path}: its samples must have 16 bits")
        frames = np.frombuffer(file.readframes(file.getnframes()), "<i2")
        mono, rate = frames.reshape(-1, file.getnchannels()).mean(1) / 32768, file.getframerate()
    count = round(len(mono) * RATE / rate)
    return np.fft.irfft(np.fft.rfft(mono), count) * count / len(mono)


def transcribe(library: str, path: str) -> str:
    model = occ.load(library)
    settings, context = model.generation, model.context()
    tokenizer = Tokenizer.from_str(settings["tokenizer"])
    _, bands, frames = model.signature.inputs[0].shape
    extract = WhisperFeatureExtractor(bands, chunk_length=frames // 100)
    features = extract(samples_of(path), sampling_rate=RATE, return_tensors="np").input_features
    context.run({"input_features": features}, entry="encode")

    new, text = list(map(tokenizer.token_to_id, TASK)), []
    while len(TASK) + len(text) <= settings["max_length"]:
        (logits,) = context.run({"input_ids": [new]}, entry="decode")["logits"]
        logits[settings["suppressed_tokens"]] = -np.inf
        logits[[] if text else settings["suppressed_first_tokens"]] = -np.inf
        new = [int(logits.argmax())]
        if new[0] in settings["stop_tokens"]:
            break
        text += new
    return tokenizer.decode(text).strip()


if __name__ == "__main__":
    print(transcribe(*sys.argv[1:]))
