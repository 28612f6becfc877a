from .minilm import MiniLM as MiniLM
from .protocols import Embedder as Embedder
from .protocols import Extractor as Extractor
from .protocols import Vectors as Vectors
from .local import LocalExtractor as LocalExtractor
