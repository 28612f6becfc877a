from .minilm import MiniLM as MiniLM
from .protocols import Embedder as Embedder
from .protocols import Extractor as Extractor
from .protocols import Vectors as Vectors
from .local import LocalExtractor as LocalExtractor
from .llm import LLMExtractor as LLMExtractor
from .openai_embedder import OpenAIEmbedder as OpenAIEmbedder
from .answers import previous_turns as previous_turns
