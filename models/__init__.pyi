from .answers import previous_turns as previous_turns
from .llm import LLMExtractor as LLMExtractor
from .local import LocalExtractor as LocalExtractor
from .minilm import MiniLM as MiniLM
from .openai_embedder import OpenAIEmbedder as OpenAIEmbedder
from .protocols import Embedder as Embedder
from .protocols import Extractor as Extractor
from .protocols import Vectors as Vectors
