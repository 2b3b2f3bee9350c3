"""An example client for a model of images. It does not import TensorFlow.

python serve_config/client.py http://localhost:8501/v1/models/digits sample samples.png
python serve_config/client.py http://localhost:8501/v1/models/digits score images.npy
"""

import sys
from pathlib import Path

from nice_tf import Client, InputError, ServerError
from nice_tf.images.image_grid import write_grid

if __name__ == "__main__":
    try:
        match sys.argv[1:]:
            case [url, "sample", path]:
                client = Client(url)
                write_grid(Path(path), client.sample(16), client.fetch_schema().maximum)
            case [url, "score", path]:
                print(Client(url).score(path).to_json(orient="records", lines=True), end="")
            case _:
                sys.exit(__doc__)
    except (InputError, ServerError) as error:
        sys.exit(str(error))
