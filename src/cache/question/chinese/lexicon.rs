//! Chinese word classes. There is no segmenter, so each rule lists the words in which its character is not a particle.

use super::super::words::Words;

/// Function words with the same sense, longest first. A word mapped to itself is protected from the shorter ones.
#[rustfmt::skip]
pub const SPELLINGS: &[(&str, &str)] = &[
    ("无论如何", "无论如何"), ("无法无天", "无法无天"),
    ("怎样", "怎么样"), ("如何", "怎么样"), ("咋样", "怎么样"), ("咋", "怎么"), ("肿么", "怎么"),
    ("为啥", "为什么"), ("为何", "为什么"), ("啥", "什么"), ("甚么", "什么"),
    ("我需要", "我需要"), ("你需要", "你需要"), ("他需要", "他需要"), ("她需要", "她需要"),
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
    ("一共有", "有"), ("总共有", "有"), ("世界上最", "世界最"), ("注意些什么", "注意什么"), ("啥时候", "什么时候"),
    ("多少天", "几天"), ("多少个", "几个"), ("多少岁", "几岁"), ("多少次", "几次"), ("多少年", "几年"), ("多少分", "几分"),
    ("没办法", "不能"), ("没有办法", "不能"), ("无法", "不能"), ("有何", "有什么"), ("有啥", "有什么"),
    ("的原因是什么", "什么原因"), ("是啥原因", "什么原因"), ("咋回事", "怎么回事"),
    ("有什么不同", "有什么区别"), ("有什么不一样", "有什么区别"), ("差别", "区别"), ("益处", "好处"),
    ("更改", "修改"), ("转换成", "转成"), ("转换为", "转成"), ("梦到", "梦见"), ("截屏", "截图"), ("驾驶证", "驾照"),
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
    "解释 介绍 说明 写 翻译 推荐 计算 算 列出 列举 总结 分析 描述 比较 生成 查 告诉 给 帮 用 把 将 找 讲 说说 说一下 说出 看 检查 修改 简述 概括
     简单 简要 详细 提供 画 设计 制定 回答 解答 想",
);

/// Requests whose object can be a question.
pub static TELLING_VERBS: Words =
    Words::new("解释 介绍 说明 告诉 分析 描述 总结 讲 查 算 计算 回答 解答 简述 简单 简要 详细");

pub static THANKS: Words =
    Words::new("谢谢 谢谢你 谢谢您 谢谢了 谢谢啦 谢谢大家 多谢 感谢 非常感谢 谢了 求解答 求助 求指教 在线等");

pub static TAGS: Words = Words::new("好吗 行吗 好不好");

/// Words that end in what looks like a final particle.
pub static FALSE_PARTICLES: Words =
    Words::new("毛呢 花呢 线呢 格呢 哎呀 咿呀 干嘛 干吗 喇嘛 什么 怎么 那么 这么 多么 要么 么么 啊啊 呀呀");

/// A 的 after these is part of a word, or marks a possessor or a clause whose loss changes the grouping.
pub static BEFORE_FIXED_LINK: Words = Words::new(
    "人 目 标 打 有 别 似 真 是 美 端 中 男 女 大 小 老 新 热 黑 白 红 绿 黄 生 熟 长 的 了 过 不 吃 做 买 卖 爱 喜欢 说 写 要 用 炒 烤 煮
     开 画 学 看 送 借 租 骑 住 穿 喝 教 找",
);

/// Parts and properties, which always belong to something. Before any other noun, leaving 的 out can make a new word:
/// 狮子头 is a dish, and 北京大学 one university.
pub static BELONGINGS: Words = Words::new(
    "密码 账号 帐号 账户 名字 名称 电话 客服 号码 地址 邮编 官网 网址 价格 价钱 费用 票价 门票 运费 利率 利息 汇率 工资 日期 期限
     保质期 有效期 寿命 年龄 生日 身高 体重 面积 体积 长度 高度 重量 密度 温度 速度 大小 尺寸 颜色 数量 容量 质量 含量 热量 成分 原理
     历史 由来 来历 起源 定义 概念 公式 性质 种类 分类 类型 用量 做法 步骤 流程 规则 标准 范围 位置 首都 省会 气候 天气 作者 导演
     主演 歌词 结局 简介 资料 内容 电池 屏幕 内存 版本 型号 配置 设置 权限 记录 聊天 数据 文件 照片 图片 头像 昵称 订单 余额 额度
     发票 叶子 注意 能力 水平 成绩 效率 效果 营养 价值 平方根 最佳 主要 正确 常见 基本 早期 治疗 使用 制作",
);

/// Praise, which is the same with and without 的.
pub static PRAISE: Words = Words::new("好看 好听 好玩 好用 好喝 最好");

/// A greeting before these is not the start of a title.
pub static SENTENCE_OPENERS: Words = Words::new("如何 怎样 为什么 为啥 我想 我要 你们 能不能 可以 有没有");

/// Before 能, these make a noun, so there 可以 is not the same.
pub static BEFORE_NOUN_NENG: Words = Words::new("太阳 电 功 性 智 技 核 热 风 动 势 体 本 万 全 职 产 节 可");

/// Characters that begin a person's name or nickname and few other short nouns.
pub static SURNAMES: Words = Words::new(
    "小 老 阿 王 李 张 刘 陈 杨 赵 吴 徐 孙 朱 胡 郭 何 林 罗 郑 梁 谢 宋 唐 韩 冯 邓 曹 彭 曾 萧 鲁 杜 苏 孔",
);

/// Verbs whose topic is the thing acted on, so that "X 怎么 V" is "怎么 V X".
pub static PROCEDURES: Words = Words::new(
    "做 写 开 用 查 改 换 装 删 买 煮 炒 蒸 炖 烤 腌 洗 折 叠 算 办理 制作 安装 卸载 下载 上传 删除 清除 去除 去掉 消除 清理 清洗
     修改 更改 更换 设置 配置 打开 关闭 开启 开通 取消 注册 注销 申请 登录 激活 绑定 解绑 解除 升级 更新 恢复 找回 备份 查询 查看
     计算 治疗 治 预防 使用 保存 保养 挑选 选择 提高 修复 解决 连接 导入 导出 创建 添加 获得 获取 领取 破解 辨别 学 学好 玩 弄",
);

/// With one of these and an object, the topic is who does it: 病毒怎么破解密码.
pub static DEEDS: Words =
    Words::new("做 制作 写 学 学好 选择 挑选 获得 获取 计算 破解 辨别 治 治疗 预防 解决 提高 使用 用 玩 买 洗");

/// Subjects that do the verb, whichever side of 怎么 they stand on.
pub static AGENTS: Words = Words::new(
    "我 你 他 她 它 们 人 师 生 员 者 家 孩子 猫 狗 警察 医院 法院 银行 公司 学校 政府 单位 平台 局 所 客 老板 宝宝
     医 妈 爸 爷 奶奶 哥 姐 弟 妹 朋友 机器 新手 海关 税务 房东 鸟 猴子",
);

/// Before these, 怎么 means "why", which 如何 and 怎样 never do.
pub static SURPRISES: Words = Words::new("是 不 没 这么 那么 还不 还没 还是 还在 又 会 老是 总是 突然");

/// A 为什么 after these belongs to an inner clause.
pub static REPORTING_VERBS: Words = Words::new("知道 说 问 认为 觉得 想 明白 解释 告诉 因 成 称 作 以 是 个");

/// "X 有什么 N" and "X 的 N 是什么" ask the same when N is one of these.
pub static ATTRIBUTES: Words = Words::new(
    "优点 缺点 优缺点 好处 坏处 危害 作用 副作用 功效 功能 用途 特点 特征 区别 差别 症状 原因 影响 意义 条件 要求 方法 技巧 后果",
);

/// Verbs that 一下 only softens.
pub static SOFTENED_VERBS: Words =
    Words::new("解释 介绍 说明 推荐 计算 算 总结 分析 描述 比较 查 查询 讲 检查 翻译 列举");

pub static MEASURES: Words = Words::new("岁 个 天 次 种 本 部 首 条 公里 小时 分钟");
