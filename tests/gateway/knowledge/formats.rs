//! Each kind of file, as chunks.

use std::io::{Cursor, Write};

use super::*;

async fn chunks(name: &str, content: impl AsRef<[u8]>) -> String {
    Setup::new("").file(name, content).run_as(&["kb", "chunks", name]).await.output.trim_end().to_owned()
}

fn docx(body: &str) -> Vec<u8> {
    let styles = r#"<w:styles><w:style w:styleId="1"><w:name w:val="heading 1"/></w:style></w:styles>"#;
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, xml) in [("word/styles.xml", styles), ("word/document.xml", &format!("<w:document>{body}</w:document>"))]
    {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(xml.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// One page, with the fonts `/Text` and `/Code`.
fn pdf(content: &str, trailer: &str) -> String {
    let font = |name| format!("<< /Type /Font /Subtype /Type1 /BaseFont /{name} /Encoding /WinAnsiEncoding >>");
    let objects = [
        "<< /Type /Catalog /Pages 2 0 R >>".to_owned(),
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>".to_owned(),
        "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents 4 0 R \
            /Resources << /Font << /Text 5 0 R /Code 6 0 R >> >> >>"
            .to_owned(),
        format!("<< /Length {} >>\nstream\n{content}\nendstream", content.len()),
        font("Helvetica"),
        font("Courier"),
        format!("<< /Filter /Standard /V 1 /R 2 /P -4 /O <{0}> /U <{0}> >>", "ab".repeat(32)),
    ];
    let (mut file, mut table) = ("%PDF-1.4\n".to_owned(), "xref\n0 8\n0000000000 65535 f \n".to_owned());
    for (object, number) in objects.iter().zip(1..) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    format!("{file}{table}trailer\n<< /Size 8 /Root 1 0 R {trailer} >>\nstartxref\n{}\n%%EOF\n", file.len())
}

#[tokio::test]
async fn figures_keep_their_value_and_only_visible_text_is_read() {
    let page = r#"<embed hidden><h2><button>Why?</button></h2><div hidden="until-found">10<sup>6</sup> in <del>30</del>60 days</div>"#;
    let run = |style: &str, text: &str| format!("<w:r><w:rPr>{style}</w:rPr><w:t>{text}</w:t></w:r>");
    let runs = [
        run("", "10"),
        run(r#"<w:vertAlign w:val="superscript"/>"#, "6"),
        run("<w:strike/>", "30"),
        run("<w:vanish/>", "9"),
        run("", "!"),
    ];
    assert_contains(&chunks("a.html", page).await, "Why?\n\n10^6 in 60 days");
    assert_contains(&chunks("a.docx", docx(&format!("<w:p>{}</w:p>", runs.concat()))).await, "10^6!");
    assert_contains(&chunks("a.md", "---\nWarning: do not mix\n\nMore text.\n\n---\nEnd").await, "do not mix");
    let page = chunks(
        "b.html",
        r#"<script src="a.js"/><p hidden>Secret<p>Open<div style="display: none">Secret</div>
<table><tr><td>A<td>B<tr><td>c<td rowspan=2>both<tr><td>d</table>"#,
    )
    .await;
    assert!(page.contains("Open") && !page.contains("Secret") && page.matches("both").count() == 2, "{page}");
    assert_contains(&chunks("b.jsonl", r#"{"body": "<timeout>30</timeout>"}"#).await, "<timeout>30");
    let ticket = chunks("a.jsonl", r#"{"comments": [{"body": "Shown"}, {"body": "Private", "public": false}]}"#).await;
    assert!(ticket.contains("Shown") && !ticket.contains("Private"), "{ticket}");
}

#[tokio::test]
async fn text_saved_on_windows_gives_the_same_chunks() {
    let text = format!("---\ntitle: Staff\nurl: https://wiki.example/staff\n---\n{LEAVE}\n{EXPENSES}");
    let (clean, windows) = (chunks("a.md", &text).await, format!("\u{feff}{}", text.replace('\n', "\r\n")));
    assert!(clean.starts_with("── Staff > Leave > Holidays <https://wiki.example/staff>\n# Leave\n"), "{clean}");
    assert_eq!(chunks("a.md", text.replace("---\n", "--- \n")).await, clean);
    assert_eq!(chunks("a.MD", &windows).await, clean);
    assert_eq!(chunks("a.md", text.replace("25 days", "\u{1b}[1;32m25 days\u{1b}[0m")).await, clean);
    assert_eq!(chunks("a.txt", windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).await, clean);
}

#[tokio::test]
async fn html_keeps_its_structure_and_loses_its_furniture() {
    let page = "<meta charset=gbk><title>网络</title><style>p{}</style><nav><a href=/>Home</a></nav>\
        <h1>端口<a class=headerlink>¶</a></h1><p>打开\n端口 a_b &amp; <b>c</b><script>if (a<b) x()</script>\
        <ul><li><p>One<li>Two</ul><table><tr><th>Port<th>Use<tr><td>22<td><p>ssh</table><pre>if a:\n    b()</pre>";
    let expected = "── 网络 > 端口\n# 端口\n\n打开端口 a_b & c\n\n- One\n\n- Two\n\n\
        | Port | Use |\n|---|---|\n| 22 | ssh |\n\n```\nif a:\n    b()\n```";
    assert_eq!(chunks("a.html", encoding_rs::GBK.encode(page).0).await, expected);
}

#[tokio::test]
async fn merged_cells_leave_the_others_under_their_headings() {
    let page = "<table><tr><th>City<th>Grade<th>Cap<tr><td rowspan=2>Oslo<td>A<td>900<tr><td>B<td>700\
        <tr><td colspan=2>Elsewhere<td>500</table>";
    let rows = "| Oslo | A | 900 |\n| Oslo | B | 700 |\n| Elsewhere |  | 500 |";
    assert_eq!(chunks("a.html", page).await, format!("── \n| City | Grade | Cap |\n|---|---|---|\n{rows}"));
    let cell =
        |span, text| format!(r#"<w:tc><w:gridSpan w:val="{span}"/><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:tc>"#);
    let table = format!("<w:tbl><w:tr>{}{}</w:tr></w:tbl>", cell(2, "Elsewhere"), cell(1, "500"));
    assert_contains(&chunks("a.docx", docx(&table)).await, "| Elsewhere |  | 500 |");
}

#[tokio::test]
async fn a_pdfs_sentence_outlasts_a_small_bullet_a_wide_space_and_a_new_column() {
    let content = "BT /Code 6 Tf 72 700 Td (*) Tj /Text 10 Tf 8 0 Td \
        [(Snapshots are taken every night.) -1500 (They are kept for a month, and)] TJ \
        0 -12 Td (after that they are moved to the archive in the basement, where) Tj 280 12 Td (nobody looks.) Tj ET";
    let expected = "── \n* Snapshots are taken every night. They are kept for a month, and after that they are moved to \
        the archive in the basement, where nobody looks.";
    assert_eq!(chunks("a.pdf", pdf(content, "")).await, expected);
}

#[tokio::test]
async fn word_keeps_headings_and_tables_and_loses_deleted_text() {
    let run = |text| format!("<w:r><w:t>{text}</w:t></w:r>");
    let cell = |text| format!("<w:tc><w:p>{}</w:p></w:tc>", run(text));
    let body = format!(
        r#"<w:p><w:pPr><w:pStyle w:val="1"/></w:pPr>{}</w:p><w:p>{}<w:del>{}</w:del>{}</w:p><w:tbl><w:tr>{}{}</w:tr></w:tbl>"#,
        run("差旅"),
        run("R&amp;D pays "),
        run("500"),
        run("600"),
        cell("City"),
        cell("Cap"),
    );
    assert_eq!(chunks("a.docx", docx(&body)).await, "── 差旅\n# 差旅\n\nR&D pays 600\n\n| City | Cap |\n|---|---|");
}

#[tokio::test]
async fn a_pdf_gets_its_paragraphs_back() {
    let content = "BT /Text 18 Tf 72 700 Td (Backups) Tj /Text 10 Tf 0 -30 Td (Snapshots are taken every night and re-) Tj \
        0 -12 Td (tained for a month.) Tj 0 -30 Td (Daily) Tj 90 0 Td (30 days) Tj \
        -90 -20 Td (Weekly) Tj 90 0 Td (A year) Tj /Code 10 Tf -90 -30 Td (restore --last) Tj ET";
    let expected = "── Backups\n# Backups\n\nSnapshots are taken every night and retained for a month.\n\n\
        | Daily | 30 days |\n|---|---|\n| Weekly | A year |\n\n```\nrestore --last\n```";
    assert_eq!(chunks("a.pdf", pdf(content, "")).await, expected);
}

#[tokio::test]
async fn a_record_of_an_export_is_cited_by_its_address() {
    let handbook = Handbook::new(NO_MODELS).await;
    let record = json!({"title": "Badges", "url": "https://wiki.example/7", "body": "<p>Reboot the badge reader.</p>"});
    handbook.write("wiki.jsonl", record.to_string());
    handbook.index().await;
    let received = handbook.routed("").start().await.chat().saying("badge reader").send().await;
    let source = json!({"id": 1, "file": "wiki.jsonl", "section": "Badges", "url": "https://wiki.example/7"});
    assert_eq!(sources(&received), json!([source]));
    assert_contains(&handbook.sent()[0], ">\nReboot the badge reader.\n<");
}

#[tokio::test]
async fn a_file_that_cannot_be_read_is_named_and_stops_nothing() {
    let handbook = Handbook::new(&format!("{NO_MODELS}, exclude: 'drafts/*'")).await;
    let files: [(&str, Vec<u8>, &str); 9] = [
        ("scan.pdf", pdf("0 0 9 9 re f", "").into(), "it has no text, so it is probably a scan"),
        ("locked.pdf", pdf("", "/Encrypt 7 0 R /ID [<00> <00>]").into(), "it needs a password"),
        ("cut.pdf", pdf("", "")[..200].into(), "it is damaged"),
        ("odd.pdf", pdf("BT /Absent 9 Tf (a) Tj ET", "").into(), "1 of its 1 pages"),
        ("cut.docx", docx("")[..90].into(), "it is damaged"),
        ("locked.docx", vec![0xd0, 0xcf, 0x11, 0xe0, 0], "it has a password"),
        ("old.doc", vec![1], "its format is not supported"),
        ("gbk.txt", encoding_rs::GBK.encode(EXPENSES).0.into(), "it is not UTF-8"),
        ("half.jsonl", b"{\"text\": \"Fine.\"}\n{\"text\": ".into(), "line 2 is not a JSON object"),
    ];
    files.iter().for_each(|(name, content, _)| handbook.write(name, content));
    ["drafts/a.md", ".git/a.md", "~$open.docx"].into_iter().for_each(|name| handbook.write(name, "Left out."));
    let output = handbook.index().await;
    files.iter().for_each(|(name, _, cause)| assert_contains(&output, &format!("{name}: {cause}")));
    assert_contains(&output, "documents: 4,");
    assert_contains(&output, "warnings: 9");
}
