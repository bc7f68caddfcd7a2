"""Open WebUI's default embedding model behind /v1/embeddings, run by its Python: `embeddings.py FOLDER PORT`.

Open WebUI would run the same model in its own process, which takes PyTorch.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy
import onnxruntime
from tokenizers import Tokenizer


def embed(text):
    """As sentence-transformers does for MiniLM: the mean of the tokens' vectors, at unit length."""
    ids = numpy.array([tokenizer.encode(text).ids])
    inputs = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
    vector = model.run(None, inputs)[0][0].mean(axis=0)
    return (vector / numpy.linalg.norm(vector)).tolist()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply([])

    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        texts = [texts] if isinstance(texts, str) else texts
        self.reply([{"index": index, "embedding": embed(text)} for index, text in enumerate(texts)])

    def reply(self, data):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"data": data}).encode())


if __name__ == "__main__":
    _, folder, port = sys.argv
    tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
    tokenizer.no_padding()
    tokenizer.enable_truncation(256)
    model = onnxruntime.InferenceSession(f"{folder}/onnx/model.onnx", providers=["CPUExecutionProvider"])
    HTTPServer.request_queue_size = 1024  # each chunk comes in a request of its own, all at once
    HTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()
