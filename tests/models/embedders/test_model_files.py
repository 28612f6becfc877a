import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from harness.deployments import EBBING


class Refusing(BaseHTTPRequestHandler):
    def refuse(self):
        self.send_error(403)

    do_CONNECT = do_GET = do_HEAD = refuse


@pytest.mark.parametrize("proxied", [False, True])
def test_a_refused_download_is_one_line(tmp_path, proxied):
    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{server.server_port}"
        env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        env |= {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path), "HF_ENDPOINT": f"http://{address}"}
        if proxied:
            env |= {"HF_ENDPOINT": f"https://{address}", "HTTPS_PROXY": f"http://{address}"}
        done = subprocess.run([EBBING, "demo"], env=env, capture_output=True, text=True, check=False)
        server.shutdown()
    (line,) = done.stderr.splitlines()
    assert done.returncode and "403" in line and "EBBING_MODEL_DIR" in line
