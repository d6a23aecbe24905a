VERSION: str
ABI: str
