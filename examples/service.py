"""A small detection service: MODEL=model.onnx uvicorn service:app --app-dir examples

curl --data-binary @photo.jpg localhost:8000/detect
"""

import os

from fastapi import FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool

import zoo

MAX_BYTES = 50_000_000

app = FastAPI()
predictor = zoo.Predictor(os.environ.get("MODEL", "maskrcnn_resnet18_fpn_lite"), score_threshold=0.5)


@app.post("/detect")
async def detect(request: Request) -> dict:
    content = bytearray()
    async for chunk in request.stream():
        content += chunk
        if len(content) > MAX_BYTES:
            raise HTTPException(413, f"An image may have up to {MAX_BYTES} bytes.")
    try:  # threads may share a predictor
        return await run_in_threadpool(lambda: predictor(content).to_dict())
    except zoo.ZooError as error:
        raise HTTPException(400, str(error)) from None
