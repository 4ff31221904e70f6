version: "1.0"

models:
  chat:
    provider: openai # or anthropic, groq, ollama
    name: gpt-5.4
    temperature: 0.0
  embedding:
    # Runs on this machine. For OpenAI's: provider openai, name text-embedding-3-small.
    provider: local
    name: Xenova/all-MiniLM-L6-v2

vector_store:
  name: qdrant
  collection: agent
  # Without a url, the store is the folder .qdrant.
  # url: http://localhost:6333

# What `amaze ingest` stores: web pages, and files, folders or patterns.
ingestion:
  urls: []
  files: []
