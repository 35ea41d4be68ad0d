import sys
from pathlib import Path

# The scripted model and the client are the acceptance tests'.
sys.path.append(str(Path(__file__).parents[1] / "acceptance"))
