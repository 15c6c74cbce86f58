// An element with `data-text="name"` shows the phrase of that name in the current language.

const PHRASES = {
  tagline: ["两句话问的是同一件事吗？", "Do two Chinese sentences ask the same thing?"],
  docs: ["API 文档", "API reference"],
  otherLanguage: ["English", "中文"],
  unreachable: ["无法连接到服务。", "The service cannot be reached."],

  key: ["API 密钥", "API key"],
  useKey: ["使用密钥", "Use key"],
  keyNote: [
    "此服务需要密钥（JINYI_API_KEY）。页面不会保存密钥。",
    "This service needs its key (JINYI_API_KEY). The page does not store it.",
  ],
  badKey: ["API 密钥缺失或不正确。", "The API key is missing or wrong."],

  compareTitle: ["比较两句话", "Compare two sentences"],
  text1: ["句子一", "First sentence"],
  text2: ["句子二", "Second sentence"],
  compare: ["比较", "Compare"],
  similar: ["意思相同", "Same question"],
  different: ["意思不同", "Different questions"],
  score: ["得分", "Score"],
  threshold: ["阈值", "Threshold"],
  model: ["模型", "Model"],
  truncated: [
    "句子超出了模型的长度上限，得分只依据开头部分。",
    "A sentence is longer than the model's window, so only its start was scored.",
  ],
  words: ["分词（不同的词已标出）", "Words, with those that differ marked"],
  sameWords: ["分词（两句用词相同）", "Words: both sentences use the same ones"],

  faqTitle: ["向知识库提问", "Ask an FAQ"],
  faq: ["知识库", "FAQ"],
  query: ["顾客的问题", "Customer's question"],
  ask: ["提问", "Ask"],
  answer: ["直接回答", "Answer"],
  clarify: ["请顾客确认", "Ask which they mean"],
  none: ["转人工", "Hand over to a person"],
  closest: ["最接近的条目", "Closest entries"],

  uploadTitle: ["上传知识库", "Upload an FAQ"],
  formats: [
    "含“问题”和“答案”两列的 xlsx、CSV、TSV 或 JSON 文件。",
    "An xlsx, CSV, TSV or JSON file with the columns “question” and “answer”.",
  ],
  example: ["下载示例", "Download an example"],
  file: ["文件", "File"],
  name: ["名称", "Name"],
  badName: [
    "名称不能为空、只有句点或含有斜杠。",
    "A name cannot be blank, be only dots or hold a slash.",
  ],
  upload: ["上传", "Upload"],
  replace: [
    "已有同名知识库，上传会替换它的全部条目。要替换吗？",
    "An FAQ with this name exists, and the upload replaces all its entries. Replace it?",
  ],
  saved: ["已保存", "Saved"],
  entries: ["条目", "Entries"],
  phrasings: ["问法", "Phrasings"],
};

let chinese = navigator.language.startsWith("zh");

export function phrase(name) {
  return PHRASES[name][chinese ? 0 : 1];
}

export function translate() {
  document.documentElement.lang = chinese ? "zh-CN" : "en";
  document.getElementById("language").lang = chinese ? "en" : "zh-CN";
  for (const node of document.querySelectorAll("[data-text]")) {
    node.textContent = phrase(node.dataset.text);
  }
}

export function switchLanguage() {
  chinese = !chinese;
  translate();
}
