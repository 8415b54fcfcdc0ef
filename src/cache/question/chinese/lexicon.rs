//! Chinese word classes. There is no segmenter, so each rule lists the words in which its character is not a particle.

use super::super::words::Words;

/// Function words with the same sense, longest first. A word mapped to itself is protected from the shorter ones.
#[rustfmt::skip]
pub const SPELLINGS: &[(&str, &str)] = &[
    ("无论如何", "无论如何"),
    ("怎样", "怎么样"), ("如何", "怎么样"), ("咋样", "怎么样"), ("咋", "怎么"), ("肿么", "怎么"),
    ("为啥", "为什么"), ("为何", "为什么"), ("啥", "什么"), ("甚么", "什么"),
    ("任何", "任何"), ("几何", "几何"), ("何时", "什么时候"),
    ("哪里", "哪"), ("哪儿", "哪"), ("哪一个", "哪个"), ("哪一种", "哪种"), ("哪一款", "哪款"), ("哪一年", "哪年"),
    ("可不可以", "能不能"), ("是否可以", "能不能"), ("是否能", "能不能"), ("能否", "能不能"), ("可否", "能不能"),
    ("可以", "能"), ("能够", "能"), ("是否有", "有没有"), ("是否会", "会不会"), ("是否需要", "要不要"),
    ("是否是", "是不是"), ("是否", "是不是"), ("有木有", "有没有"), ("需不需要", "要不要"), ("需要", "要"),
    ("没有什么", "没有什么"), ("有没有什么", "有什么"), ("多长时间", "多久"), ("什么地方", "哪"), 
    ("怎么一回事", "怎么回事"), ("是怎么回事", "怎么回事"), ("是咋回事", "怎么回事"), ("是什么原因", "什么原因"),
    ("哪些", "什么"), ("哪个牌子", "什么牌子"), ("叫什么名字", "叫什么"), ("叫啥名字", "叫什么"), ("这个是", "这是"),
    ("应该", "该"), ("应当", "该"), ("等于多少", "是多少"), ("等于几", "是多少"),
    ("什么叫做", "什么是"), ("吃些什么", "吃什么"), ("做些什么", "做什么"), ("有些什么", "有什么"),
    ("有哪些", "有什么"), ("都有哪些", "有什么"), ("都有什么", "有什么"),
];

/// The text is about its own wording, so every character counts.
pub static ABOUT_WORDING: Words = Words::new(
    "翻译 译成 意思 含义 拼音 读音 发音 怎么读 怎么念 怎么说 怎样说 如何说 怎样读 如何读 造句 组词 笔画 笔顺 部首 偏旁 几画 语法 病句
     近义词 反义词 同义词 词性 繁体 几个字 多少个字 这个字 这个词 这句 改写 润色 重复 用法 助词 语气词 标点 的英文 的英语 的日语 下一句",
);

pub static QUESTION_WORDS: Words = Words::new("什么 怎么 哪 谁 多少 多久 多大 多长 多远 多高 几 还是");

pub static GREETINGS: Words = Words::new("你好 您好 哈喽 嗨 大家好 你好呀 你好啊 不好意思 打扰一下");

pub static ASKING: Words =
    Words::new("请问 请问一下 请问下 想问一下 我想问问 想请问 问一下 请教一下 我想知道 请告诉我");

/// These only ask politely when a whole question follows.
pub static CANVASSING: Words = Words::new("谁知道 有谁知道 有人知道 大家知道");

pub static ENTREATIES: Words = Words::new("请 请你 请您 麻烦 麻烦你 麻烦您 帮我 帮忙 请帮我 请帮忙 麻烦帮我 请你帮我");

/// What must follow an entreaty. 请 is otherwise "invite" or "hire", as in 请假, 请客 and 请律师.
pub static REQUEST_VERBS: Words = Words::new(
    "解释 介绍 说明 写 翻译 推荐 计算 算 列出 列举 总结 分析 描述 比较 生成 查 告诉 给 帮 用 把 将 找 讲 说 看 检查 修改 简述 概括
     简单 简要 详细 提供 画 设计 制定 回答 解答 想",
);

pub static THANKS: Words =
    Words::new("谢谢 谢谢你 谢谢您 谢谢了 谢谢啦 谢谢大家 多谢 感谢 非常感谢 谢了 求解答 求助 求指教 在线等");

pub static TAGS: Words = Words::new("好吗 行吗 好不好");

/// Words that end in what looks like a final particle.
pub static FALSE_PARTICLES: Words =
    Words::new("毛呢 花呢 线呢 格呢 哎呀 咿呀 干嘛 干吗 喇嘛 什么 怎么 那么 这么 多么 要么 么么 啊啊 呀呀");

/// A 的 after these is part of a word, or marks a possessor or a clause whose loss changes the grouping.
pub static BEFORE_FIXED_LINK: Words = Words::new(
    "目 标 打 有 别 似 真 是 美 端 中 男 女 大 小 老 新 热 黑 白 红 绿 黄 生 熟 长 的 了 过 不 吃 做 买 卖 爱 喜欢 说 写 要 用 炒 烤 煮
     开 画 学 看 送 借 租 骑 住 穿 喝 教 找",
);

/// A 的 before these is part of a word or makes a noun, or it separates 北京的大学 from 北京大学.
pub static AFTER_FIXED_LINK: Words = Words::new(
    "确 士 哥 姐 卢 话 是 有 在 能 会 要 和 与 吗 不 都 也 就 什么 怎么 哪 为什么 多少 人 大学 学院 中学 小学 银行 医院 饭店 酒店
     机场 车站 站 公园 广场 日报 时报 航空 铁路 石油 移动 电信 联通 邮政 博物馆 图书馆 动物园 大厦 队 路 公司 政府 朋友 老师 学生
     妈妈 爸爸 母亲 父亲 医生 孩子",
);

/// Verbs whose topic is the thing acted on, so that "X 怎么 V" is "怎么 V X".
pub static PROCEDURES: Words = Words::new(
    "做 写 画 开 用 查 改 换 装 删 买 煮 炒 蒸 炖 烤 腌 洗 折 叠 算 办理 制作 安装 卸载 下载 上传 删除 清除 去除 去掉 消除 清理 清洗
     修改 更改 更换 设置 配置 打开 关闭 开启 开通 取消 注册 注销 申请 登录 激活 绑定 解绑 解除 升级 更新 恢复 找回 备份 查询 查看
     计算 治疗 治 预防 使用 保存 保养 挑选 选择 提高 修复 解决 连接 导入 导出 创建 添加 获得 获取 领取 破解 辨别 学 学好 玩 弄",
);

/// Subjects that do the verb, whichever side of 怎么 they stand on.
pub static AGENTS: Words = Words::new("我 你 他 她 它 们 人 师 生 员 者 家 孩子 猫 狗");

/// Before these, 怎么 means "why", which 如何 and 怎样 never do.
pub static SURPRISES: Words = Words::new("不 没 这么 那么 还不 还没 还是 还在 又 会 老是 总是 突然");

/// A 为什么 after these belongs to an inner clause.
pub static REPORTING_VERBS: Words = Words::new("知道 说 问 认为 觉得 想 明白 解释 告诉 因 成 称 作 以 是 个");

/// "X 有什么 N" and "X 的 N 是什么" ask the same when N is one of these.
pub static ATTRIBUTES: Words = Words::new(
    "优点 缺点 优缺点 好处 坏处 危害 作用 副作用 功效 功能 用途 特点 特征 区别 差别 症状 原因 影响 意义 条件 要求 方法 技巧",
);

/// Verbs that 一下 only softens.
pub static SOFTENED_VERBS: Words =
    Words::new("解释 介绍 说明 推荐 计算 算 总结 分析 描述 比较 查 查询 讲 检查 翻译 列举");

pub static MEASURES: Words = Words::new("岁 个 天 次 种 本 部 首 条 公里 小时 分钟");
