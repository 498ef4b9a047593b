package framing

const lookalikes = ""
