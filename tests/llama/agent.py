"""Usage: agent.py PATH BODY

An agent program that posts one request twice through paraph's proxy, so that the second finds its prompt in the cache.
"""

import os
import sys
import urllib.request

path, body = sys.argv[1:]
vendor = "ANTHROPIC" if path.endswith("/messages") else "OPENAI"
origin = os.environ[f"{vendor}_BASE_URL"].removesuffix("/v1")
headers = {"authorization": f"Bearer {os.environ[f'{vendor}_API_KEY']}", "content-type": "application/json"}
for _ in range(2):
    with urllib.request.urlopen(urllib.request.Request(origin + path, body.encode(), headers)) as response:
        print(response.read().decode())
