"""Small applications on the heavy frameworks. `URL` stands for the provider's address."""

LITELLM = """
    import litellm

    def said(text):
        return [{"role": "user", "content": text}]

    params = {"model": "openai/gpt-4o-mini", "api_base": URL + "/v1", "api_key": "test"}
    router = litellm.Router(model_list=[{"model_name": "small", "litellm_params": params}])
    streaming = {"stream": True, "stream_options": {"include_usage": True}}

    def plain(text):
        return litellm.completion(messages=said(text), **params).choices[0].message.content

    def streamed(text):
        chunks = litellm.completion(messages=said(text), **params, **streaming)
        return "".join(c.delta.content or "" for chunk in chunks for c in chunk.choices)

    def routed(text):
        return router.completion("small", said(text)).choices[0].message.content

    async def routed_async(text):
        return (await router.acompletion("small", said(text))).choices[0].message.content

    async def claude_async_streamed(text):
        chunks = await litellm.acompletion(
            "anthropic/claude-haiku-4-5", said(text), api_base=URL, api_key="test", stream=True
        )
        return "".join([c.delta.content or "" async for chunk in chunks for c in chunk.choices])
"""

LANGCHAIN = """
    from typing import TypedDict
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI
    from langgraph.graph import END, START, StateGraph

    model = ChatOpenAI(model="gpt-4o-mini", base_url=URL + "/v1", api_key="test", stream_usage=True)

    def weather(city: str) -> str:
        "The weather in a city."
        return f"rain in {city}"

    agent = create_agent(model, tools=[weather], system_prompt="Be brief.")

    class State(TypedDict):
        text: str
        draft: str
        title: str

    builder = StateGraph(State)
    builder.add_node("write", lambda state: {"draft": model.invoke(state["text"]).content})
    builder.add_node("name", lambda state: {"title": model.invoke(state["text"] + "?").content})
    for node in ("write", "name"):
        builder.add_edge(START, node).add_edge(node, END)
    graph = builder.compile()

    def by_agent(text):
        return agent.invoke({"messages": [("user", text)]})["messages"][-1].content

    async def by_agent_async(text):
        return (await agent.ainvoke({"messages": [("user", text)]}))["messages"][-1].content

    def by_graph(text):
        state = graph.invoke({"text": text})
        return state["draft"] + state["title"]

    def batched(text):
        return "".join(reply.content for reply in model.batch([text, text + "!"]))

    def streamed(text):
        return "".join(chunk.content for chunk in model.stream(text))
"""

DSPY = """
    import dspy

    lm = dspy.LM("openai/gpt-4o-mini", api_base=URL + "/v1", api_key="test", cache=False)
    dspy.configure(lm=lm)
    predict = dspy.Predict("question -> answer")
    stream = dspy.streamify(predict)

    def predicted(text):
        return predict(question=text).answer

    async def predicted_async(text):
        return (await predict.acall(question=text)).answer

    async def streamed(text):
        return [item async for item in stream(question=text)][-1].answer
"""

OPENAI_AGENTS = """
    import agents
    import openai

    agents.set_default_openai_client(openai.AsyncOpenAI(base_url=URL + "/v1", api_key="test"))

    @agents.function_tool
    def weather(city: str) -> str:
        return f"rain in {city}"

    agent = agents.Agent("forecaster", model="gpt-4o-mini", tools=[weather])

    async def ran(text):
        return (await agents.Runner.run(agent, text)).final_output

    async def streamed(text):
        run = agents.Runner.run_streamed(agent, text)
        async for _ in run.stream_events():
            pass
        return run.final_output
"""
