from .embedders.minilm import MiniLM as MiniLM
from .embedders.openai_api import OpenAIEmbedder as OpenAIEmbedder
from .llm.extractor import LLMExtractor as LLMExtractor
from .local.answers import previous_turns as previous_turns
from .local.extractor import LocalExtractor as LocalExtractor
from .protocols import Embedder as Embedder
from .protocols import Extractor as Extractor
from .protocols import Vectors as Vectors
