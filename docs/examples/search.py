"""Answers a question from documents with LangChain, over one server. Its argument is the address.

plait serve embedder=EMBEDDER reranker=RERANKER chat=LANGUAGE_MODEL
"""

import sys

from langchain_cohere import CohereRerank
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_openai import ChatOpenAI, OpenAIEmbeddings

DOCUMENTS = [
    "A loom holds the warp threads under tension.",
    "Joseph Marie Jacquard invented the punched-card loom in 1804.",
    "Early computers read their programs from punched cards.",
    "Silk comes from the cocoons of moths.",
    "The Rhône and the Saône meet in Lyon.",
]
QUESTION = "Who invented the punched-card loom?"


def main(address: str, token: str = "none") -> None:
    openai = {"base_url": f"{address}/v1", "api_key": token}
    # Otherwise it sends the ids of OpenAI's tokenizer.
    embeddings = OpenAIEmbeddings(model="embedder", check_embedding_ctx_length=False, **openai)
    found = InMemoryVectorStore.from_texts(DOCUMENTS, embeddings).similarity_search(QUESTION, k=3)

    reranker = CohereRerank(model="reranker", base_url=address, cohere_api_key=token, top_n=1)
    (best,) = reranker.compress_documents(found, QUESTION)
    print(best.page_content)

    chat = ChatOpenAI(model="chat", temperature=0, max_tokens=40, **openai)
    print(chat.invoke(f"{best.page_content}\n\n{QUESTION}").content)


if __name__ == "__main__":
    main(*sys.argv[1:])
