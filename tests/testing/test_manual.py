import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "testing.md"


def test_the_tests_of_the_page_pass_in_a_project_of_their_own(tmp_path):
    code = "\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL))
    (tmp_path / "test_page.py").write_text(code)
    command = [sys.executable, "-m", "pytest", "--basetemp", tmp_path / "base"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=100)
    assert "10 passed" in done.stdout, done.stdout
