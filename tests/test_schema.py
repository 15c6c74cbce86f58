"""schemathesis sends valid and invalid requests for each operation of our OpenAPI schema."""

import subprocess
import sys

from support import serving


def test_no_request_gets_a_500_and_replies_match_the_schema(matcher, tmp_path):
    with serving([matcher.model], database_url=f"sqlite:///{tmp_path}/faq.db") as client:
        command = [
            *(sys.executable, "-m", "schemathesis.cli", "run", f"{client.base_url}/openapi.json"),
            "--checks=not_a_server_error,response_schema_conformance",
            "--phases=examples,fuzzing",
            "--max-examples=15",
            "--seed=0",
        ]
        result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    assert " passed" in result.stdout
